"""A labelled corpus as the annotator, and the learning curves that come of it."""
