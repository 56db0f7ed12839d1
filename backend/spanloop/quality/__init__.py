"""How good the model is, when to stop, whether the choosing helps, and which labels look wrong."""
