"""NumPy, pandas and scikit-learn, with no framework. See support/torch_cases.py."""

import warnings

from common import expect, main  # isort: skip

import numpy as np

X = np.array([[1.0, 2.0], [0.0, -1.0], [4.0, 0.0]])


@expect(op="sqrt", reached="output", fault="sqrt-negative", says="input[1, 1] is -1")
def printed():
    with np.errstate(all="ignore"):
        roots = np.sqrt(X)  # origin
    print((roots[1:] * 2).mean())


@expect(op="divide", fault="zero-over-zero")
def scalars_in_a_format():
    total, count = X[X > 9].sum(), (X > 9).sum()
    mean = total / count  # origin
    print(f"{mean + 1:.3f}")


@expect(op="divide", says="a guess")
def as_a_python_number():
    mean = float(X[X > 9].mean())  # origin
    print(round(mean, 2))


@expect(op="astype", fault="cast-overflow", reached_name="saved")
def saved():
    small = (X * 1e5).astype("float16")  # origin
    np.savez("features", small=small)


@expect(op="divide")
def after_a_harmless_overflow():
    with np.errstate(over="ignore"):
        gate = 1 / (1 + np.exp(-X * 1e4))
    np.savetxt("shares", (gate - gate) / (gate - gate).sum())  # origin


@expect(op="sum", fault="overflow")
def in_a_reduction():
    print(np.full(4, 3e38, "float32").sum())  # origin


@expect(op="divide", reached="error", reached_name="scikit-learn")
def refused_by_scikit_learn():
    import pandas as pd
    from sklearn.linear_model import Ridge

    table = pd.DataFrame({"clicks": [0.0, 2, 3], "views": [0.0, 4, 5]})
    table["rate"] = table.clicks / table.views  # origin
    try:
        Ridge().fit(table, [1, 2, 3])
    except ValueError as error:
        print(str(error)[:20])


@expect()
def missing_values_and_masks():
    import pandas as pd

    warnings.simplefilter("ignore")
    holes = np.array([[1.0, np.nan], [3.0, np.nan]])
    print(holes * 2, np.nanmean(holes, axis=0), np.nanstd(holes, axis=0), holes.mean())
    print(np.where(X > 0, np.log(X), 0), np.ma.log(X), np.ma.masked_invalid(1 / X).mean())
    print(np.nan_to_num(X / X), np.log(X[:, 0]), holes / 2, float("nan"), np.full(2, np.inf))
    kept = np.log(X)
    print(kept[X > 0], np.array([1.0, np.nan, 2.0]), float("nan"))
    table = pd.DataFrame(holes)
    print(table, table.mean().to_numpy(), table.std().to_numpy(), table.pct_change())
    np.save("holes", holes)


@expect()
def warnings_and_errors_are_numpys_own():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        np.log(X), X.sum() / np.float64(0), X / 0
    print([(str(each.message), each.lineno) for each in caught])
    try:
        with np.errstate(all="raise"):
            np.sqrt(X)
    except FloatingPointError as error:
        print(error, type(np.add), np.add.reduce.__name__)


main(globals())
