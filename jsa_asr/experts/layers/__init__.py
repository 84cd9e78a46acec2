"""The building blocks that several experts share."""
