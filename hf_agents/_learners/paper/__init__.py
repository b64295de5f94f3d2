"""Li & Yang (2023), Algorithms 1 to 9. docs/paper.md lists each departure from the paper."""
