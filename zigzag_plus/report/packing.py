"""Compresses the large parts of a page that only its script needs. `templates/packing.js` puts them back."""

import zlib
from base64 import b64encode

from markupsafe import Markup

# Beside plotly's megabytes, less is not worth making unreadable to `grep`.
_LEAST_LETTERS = 250_000


def packed(html: Markup) -> Markup:
    if len(html) < _LEAST_LETTERS:
        return html
    return Markup(f'<script type="application/zlib">{b64encode(zlib.compress(html.encode(), 4)).decode()}</script>')
