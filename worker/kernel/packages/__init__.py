"""Installing packages for a session."""
