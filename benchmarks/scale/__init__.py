"""Large projects, many projects, many annotators and many workers. docs/deployment.md explains the figures."""
