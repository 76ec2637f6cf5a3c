"""A least-squares fit as a table to read."""

from typing import TYPE_CHECKING

import numpy as np

from gaussjax.core.faults import explain

if TYPE_CHECKING:
    from gaussjax.regression.inference import OLSFit


class Summary(str):
    """Text that a notebook or a prompt shows as it is."""

    __repr__ = str.__str__


def summarise(fit: "OLSFit", mass: float) -> Summary:
    if fit.status.ndim:
        raise ValueError("This is a batch. Take one fit with jax.tree.map(lambda a: a[i], fits).")
    if fit.status:
        raise ValueError(explain(fit.status))
    names = ["intercept"] * fit.has_intercept
    names += fit.columns or [f"x{j}" for j in range(len(fit.coef))]
    columns = {"estimate": fit.params}
    lines = [f"Least squares on {fit.rank + fit.residual_df:,} rows, R² {fit.r_squared:.4f}"]
    if fit.residual_df > 0:
        tails = f"{50 * (1 - mass):.4g}%", f"{50 * (1 + mass):.4g}%"
        columns |= {"std error": fit.std_errors, "t": fit.t_values, "p": fit.p_values}
        columns |= dict(zip(tails, fit.conf_int(mass), strict=True))
        lines[0] += f", adjusted {fit.adjusted_r_squared:.4f}"
        lines += [
            f"Residual std {float(fit.noise) ** 0.5:.4g} on {fit.residual_df:,} degrees of freedom"
        ]
        lines[1] += f", {fit.robust} errors" if fit.robust else ""
    width = max(map(len, names))
    lines += ["", " " * width + "".join(f"{title:>12}" for title in columns)]
    table = np.column_stack(list(columns.values()))
    for name, row, loose in zip(names, table, np.asarray(fit.undetermined), strict=True):
        remark = "  no robust error: it rests on a row of leverage 1" * int(
            np.isnan(row[1:2]).any()
        )
        remark = "  undetermined: columns are dependent" if loose else remark
        cells = "".join(f"{value:12.4g}" for value in (row[:1] if remark else row))
        lines.append(f"{name:<{width}}{cells}{remark}")
    return Summary("\n".join(lines))
