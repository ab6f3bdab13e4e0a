"""The default comparison of the five ranges on Landsat with a 36-16-6 network: 2,500 runs."""

import numpy as np
import public_data
from harness import measure, print_setting, print_table


def prepare(folder, copies):
    import jaxnn

    x, labels = map(np.concatenate, zip(*public_data.landsat(folder), strict=True))
    # For the check at a larger size, fewer splits of more rows make the same amount of work.
    x, labels, splits = np.tile(x, (copies, 1)), np.tile(labels, copies), 20 // copies

    def work():
        report = jaxnn.compare_initializers(
            jaxnn.mlp([36, 16, 6]), x, labels, loss="cross_entropy", splits=splits, progress=False
        )
        return {"size": f"{len(x):,} rows, {len(report.trials):,} runs", "report": str(report)}

    return work


if __name__ == "__main__":
    parser = public_data.parser(__doc__)
    parser.add_argument("--repeats", type=int, default=0, help="warm runs after the cold one")
    parser.add_argument("--copies", type=int, default=1, choices=[1, 10], help="repeat the rows")
    options = parser.parse_args()
    print_setting("optax")
    result = measure(prepare, options.folder, options.copies, repeats=options.repeats)
    print(result.pop("report"), end="\n\n")
    if not options.repeats:
        del result["warm"]
    print_table([result])
