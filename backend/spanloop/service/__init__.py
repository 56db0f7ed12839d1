"""Projects, their stored state, and the jobs that keep the loop turning."""
