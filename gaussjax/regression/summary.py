"""A least-squares fit as a table to read."""

import numpy as np

from gaussjax.core.checks.arrays import ArrayLike


class Summary(str):
    """Text that a notebook or a prompt shows as it is."""

    __repr__ = str.__str__


def summarise(
    heading: list[str], names: list[str], columns: dict[str, ArrayLike], undetermined: ArrayLike
) -> Summary:
    """The lines of the ``heading``, and then a row for each of the coefficients' ``names``."""
    width = max(map(len, names))
    lines = [*heading, "", " " * width + "".join(f"{title:>12}" for title in columns)]
    table = np.column_stack(list(columns.values()))
    for name, row, loose in zip(names, table, np.asarray(undetermined), strict=True):
        remark = ""
        if loose:
            remark = "  undetermined: columns are dependent"
        elif np.isnan(row[1:2]).any():
            remark = "  no robust error: it rests on a row of leverage 1"
        cells = "".join(f"{value:12.4g}" for value in (row[:1] if remark else row))
        lines.append(f"{name:<{width}}{cells}{remark}")
    return Summary("\n".join(lines))
