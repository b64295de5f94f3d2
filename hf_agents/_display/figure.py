"""The figure that every plot returns."""

import io
import os
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from hf_agents._files.paths import expanded, replacing


class Picture(Figure):
    """A figure that a notebook always shows, and whose file replaces another only once it is whole."""

    def savefig(self, fname: Any, **options: Any) -> None:
        if not isinstance(fname, str | os.PathLike):
            return super().savefig(fname, **options)
        path = expanded(fname)
        if not options.get("format"):
            options["format"] = path.suffix[1:] or matplotlib.rcParams["savefig.format"]
            path = path if path.suffix else path.with_name(f"{path.name}.{options['format']}")
        super().savefig(image := io.BytesIO(), **options)
        with replacing(path) as file:
            file.write(image.getvalue())

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()
