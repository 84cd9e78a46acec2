"""The typed config and the stages of a run."""
