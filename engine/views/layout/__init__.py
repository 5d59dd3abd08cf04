"""Laying out a report once, as blocks that the terminal, the console and Markdown each render."""
