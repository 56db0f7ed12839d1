"""Models that find spans, and the word vectors beneath them."""
