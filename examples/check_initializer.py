"""Check an initializer of your own, and draw where it and the known ones start well."""

import argparse
from pathlib import Path

import jax
import matplotlib.pyplot as plt

import jaxnn
from jaxnn import initializers as init
from jaxnn import plot, properties


def by_fan_in(key, shape, dtype):
    """Meant to be LeCun's rule, but the variance is used as a standard deviation."""
    return jax.random.normal(key, shape, dtype) / shape[0]


def main(pictures=None, depths=(1, 2, 4, 8, 16), widths=(4, 8, 16, 32, 64)):
    mine = init.custom(by_fan_in, mean=0, variance=lambda fan_in, fan_out: 1 / fan_in)
    networks = properties.static_networks(depths=depths, widths=widths[-1:], inputs=[16])
    findings = jaxnn.check_initializer(mine, networks=networks)
    print(findings)

    net = jaxnn.mlp([16, *[widths[-1]] * depths[-1], 4])
    arms = [init.uniform(0.1), init.uniform(0.5), init.glorot()]
    reports = [jaxnn.diagnose(net, initializer=arm) for arm in arms]
    signals, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    plot.signal_by_layer(reports, ax=axes[0])
    plot.signal_by_layer(reports, "gradient", ax=axes[1])

    maps, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for ax, (arm, transfer) in zip(
        axes, [(init.uniform(0.3), "tanh"), ("he", "relu")], strict=True
    ):
        plot.pass_map(properties.pass_rates(arm, transfer, depths=depths, widths=widths), ax=ax)
    if pictures:
        signals.savefig(pictures / "signal-by-layer.png", dpi=80)
        maps.savefig(pictures / "pass-map.png", dpi=80)
    return findings


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, help="save the pictures in this folder")
    main(parser.parse_args().pictures)
