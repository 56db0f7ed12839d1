"""How much labelling Spanloop saves against its rivals. docs/labelling.md has the method and the figures."""
