"""The active learning loop. It knows texts, spans and costs, and nothing of HTTP or SQL."""
