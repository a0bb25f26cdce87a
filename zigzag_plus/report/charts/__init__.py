"""The figures of the pages, as the plain dicts that plotly.js draws. Plotly's Python objects would take seconds."""
