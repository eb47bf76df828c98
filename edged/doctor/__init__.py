"""The checks of `edged doctor`. None of them changes anything."""
