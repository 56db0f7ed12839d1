"""Spans, words, windows, tag schemes and metrics."""
