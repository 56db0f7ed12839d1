"""Workers on many machines, through Redis and RQ. All that must last is in PostgreSQL, so Redis may lose anything."""
