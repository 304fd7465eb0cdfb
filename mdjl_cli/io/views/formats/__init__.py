"""Read views whose layout is specific to a tool."""
