"""The work that runs with nobody watching: inboxes, overdue sources, exports and retention."""
