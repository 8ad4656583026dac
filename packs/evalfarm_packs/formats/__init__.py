"""Reads rows from CSV, TSV, xlsx, JSON, JSON Lines and YAML, as people really save them."""

from evalfarm_packs.formats.reading import read_rows
from evalfarm_packs.formats.rows import Row, read_bool

__all__ = ["Row", "read_bool", "read_rows"]
