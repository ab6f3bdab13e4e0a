"""The time and memory of check_initializer and diagnose, compiling included."""

from harness import measure, print_setting, print_table


def check(name):
    import jaxnn

    return lambda: jaxnn.check_initializer(name, progress=False)


def diagnose(sizes, rows):
    import numpy as np

    import jaxnn

    x = np.random.default_rng(0).standard_normal((rows, sizes[0]), np.float32)
    return lambda: jaxnn.diagnose(jaxnn.mlp(sizes), x)


CASES = {
    'check_initializer("±0.1")': (check, "±0.1"),
    'check_initializer("lsuv")': (check, "lsuv"),
    "diagnose, 36-16-6, 4,000 rows": (diagnose, [36, 16, 6], 4000),
    "diagnose, 784-512-512-10, 40,000 rows": (diagnose, [784, 512, 512, 10], 40_000),
}

if __name__ == "__main__":
    print_setting("hypothesis")
    print_table([{"call": name} | measure(*case, repeats=1) for name, case in CASES.items()])
