"""What a payload may be. docs/limits.md states these."""

MAX_PAYLOAD = 16 << 30
MAX_DOCUMENT = 100 << 20  # Of XML or JSON. It has to fit in memory.
MAX_LINE = 16 << 20
MAX_RECORDS = 1_000_000  # In one document of a text file or workbook.
MAX_DEPTH = 256
MAX_UNPACKED = 1 << 30
MAX_TITLE_ROWS = 100

TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
TOO_LARGE = f"one document is larger than {MAX_DOCUMENT >> 20} MB. Point each at what repeats inside it"
