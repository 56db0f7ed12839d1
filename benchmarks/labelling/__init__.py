"""How much labelling Spanloop saves against its rivals. docs/figures.md has the method and the figures."""
