"""A whole local installation from one command."""
