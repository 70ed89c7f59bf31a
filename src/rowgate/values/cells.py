"""JSON and Excel store a type per cell, not per column. Such a cell travels as text beside its kind."""

from enum import IntEnum


class Cell(IntEnum):
    """Kinds are held in UInt8 columns. The kind of a null cell means nothing."""

    TEXT = 0
    NUMBER = 1  # a JSON number with the digits it was stored with: 5012, 0.2, 1e-7
    BOOLEAN = 2  # true or false
    MOMENT = 3  # ISO 8601: 2024-03-15 (also for midnight), 2024-03-15T10:30:00, 10:30:00
    NESTED = 4  # a JSON array or object
    ERROR = 5  # a spreadsheet error such as #DIV/0!, which no type accepts


BARE_IN_JSON = [int(Cell.NUMBER), int(Cell.BOOLEAN), int(Cell.NESTED)]  # written without quotes
