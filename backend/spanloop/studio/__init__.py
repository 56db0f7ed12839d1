"""Talking to Label Studio."""
