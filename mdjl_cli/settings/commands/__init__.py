"""The complete settings of each command, composed of the sections in the parent package."""
