"""Logging for the long-running processes."""

import logging

from spanloop.settings import Settings


def start_logging(settings: Settings) -> None:
    """LOG_LEVEL applies to Spanloop alone: at DEBUG, libraries would log headers and task text."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("rq.worker").setLevel(logging.WARNING)  # it would write three lines a job
    logging.getLogger("spanloop").setLevel(settings.log_level)
