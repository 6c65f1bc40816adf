"""Making nodes at the user's line and in the user's region, those with subgraphs too."""
