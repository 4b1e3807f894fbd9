"""What a page is made of. All text in these is plain, and the template escapes it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Picture:
    address: str
    description: str  # for those who cannot see it


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]
    words: tuple[int, ...] = ()  # the columns that hold text, not numbers
    folded: bool = False

    @property
    def is_wide(self) -> bool:
        return max((len("".join(row)) for row in self.rows), default=0) > 55


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    pictures: list[Picture] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    facts: list[tuple[str, str]] = field(default_factory=list)
    tiled: bool = False  # the pictures are small, and many go in a line
