"""Running a workspace: watching inboxes, exporting, pruning and verifying."""
