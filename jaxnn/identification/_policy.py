"""Every number by which `fit_dynamics` decides, and the reason for it.

Signals are standardized, so a model that answers with the mean has an error of 1.
"""

Stages = tuple[tuple[float, int], ...]
"""κ and the most epochs for each stage of training."""

# The records
MAX_LAG = 300  # The regressions that propose delays grow with its cube.
FEWEST_TICKS = 40  # Five for each fold.
SHORT = 2500  # Under so many ticks held-out errors are noisy, and training is cheap.
LONG = 20_000  # Past so many ticks members are dear, and agree.
PIECE = 4096  # The longest run in training: pieces run side by side, and ticks cannot.
INTEGRATING_PIECE = 32_768  # A faint bias is never forgotten, but shows only in a long run.
HORIZON = 20  # Without an input, a longer run drifts out of phase however good it is.
WASTED_SHARE = 1 / 20  # Pieces keep a needlessly long lead up to this cost, to spare compiling.

# Lost outputs
OUTAGE = 20  # Past so many usual pauses a run has drifted, and measurements set a better state.
CLEAN_SHARE = 1 / 20  # Runs start where most measured ticks precede: at this share of the ticks,
CLEAN_STARTS = 200  # or at so many if that is more, up to half. Fewer could not place a band.
LONGEST_WAIT = 20  # Training waits no longer for such a start, as one output may be lost for good.
ROWS_PER_TAP = 10  # With fewer complete rows, a regression adds those that lack least, up to half.

# Spikes
SPIKE_CHANCE = 0.002  # That one view takes the end of a heavy tail for a spike. There are four.
SPIKE_SHARE = 0.02  # A far value that is more frequent is a state of the plant, such as "off".
SPIKE_ROUNDS = 3  # A large spike hides smaller ones until it is gone.
SPIKE_SUSPECTS = 3  # No more errors can stand alone together.
SPIKE_NEIGHBOURS = 2  # On each side: enough to follow a curve, and seldom lost.
SPIKE_SURROUNDINGS = 5  # On each side: enough to tell a rough stretch from a calm one.
SPIKE_ROWS = 5000  # Enough for a linear fit whose errors only have to be of the right size,
SPIKE_ROWS_PER_TERM = 8  # and with so many for each term, those left out of it are hardly larger.
SPIKES_NAMED = 10  # More would drown the summary.
IMPULSE = 1.5  # An input so many times larger than the ordinary ones may be a test impulse.
IMPULSE_POWER = 3  # The response may grow with this power of that ratio,
IMPULSE_GAIN = 3  # and pass the ordinary outputs by this factor again, as behind a dead zone.

# The delays
REGRESSION_ROWS = 20_000  # Enough for a linear fit, in bounded time.
TICKS_PER_LAG = 5  # Longer delays would use up the records.
USABLE_SHARE = 1 / 3  # Of the ticks must outlast the delays, in records that often break.
ROWS_PER_TERM = 3  # With fewer, the information criterion rewards an exact fit.
LOW_ORDERS = (2, 3, 5, 9)  # Most plants are of low order; each is about twice the last.
FIRST_ORDER = 5  # The feedback assumed until the dead times are known.
DEAD_TIME_ROUNDS = 2  # Dead times and order depend on each other, and settle quickly.
WIDE_WINDOW = 10  # Past so many input delays, the window itself holds the memory,
WIDE_WINDOW_ORDER = 2  # and more feedback than this would only repeat it.
SPARSE_TERMS = 16  # Beyond this, a greedy choice is no longer sparse.
MOST_TAPS = 150  # A step of Levenberg-Marquardt grows with the cube of the weights.

# Hard limits. A false one would cap every prediction, so all three signs are required.
PILE = 5  # The extreme occurs this many times as often as any of this many next values.
VARIED_DRIVE = 1 / 5  # Of the drive's deviation. An output that only settled has one drive.
EXCESS = 1 / 4  # Of the linear model's error. At a real limit, that model overshoots.

# The search
SAMPLE_TICKS = 12_000  # Enough to rank networks on.
SEARCH_FOLDS = 4  # All are tried on short records, and half of them on others.
PENALTIES = (0.1, 3.0)  # One for clean records, and one for noisy ones.
SHORT_PENALTIES = (0.1, 3.0, 30.0)  # Few ticks may need a stronger prior.
NEURONS = 8  # Delays are compared at this size, and the best at twice or half of it.
TICKS_PER_TAP = 200  # What it takes to support twice as many neurons.
SHORT_RETRIES = 2  # On short records the runner-up may be best, so it is tried linear too.
FINALISTS = 6  # On short records the ranking is noisy, so several networks give members,
CLOSE_TO_BEST = 2  # if their error is within this factor of the best.

# A plant that integrates is recorded under feedback, often along a repeated path. A free network
# memorizes that path and the controller, which held-out stretches do not reveal.
HOLDS_LEVEL = 1e-4  # It may integrate if the linear feedback gains add up to 1 within this.
INTEGRATING_SLACK = 10  # The form that sees only differences may be so many times worse,
LINEAR_INPUT_SLACK = 5  # and that with a linear input so many times worse again.
SIZE_SLACK = 5  # More delays or neurons must be so many times better.

# Training
HIDDEN_BIAS = 0.5  # The deviation that spreads the neurons over whitened taps.
OUTPUT_WEIGHT = 0.01  # The deviation that starts the network at the linear model.
OWN_WEIGHTS = 0.3  # Small weights make most loops stable, so that the first error is finite.
# The loop closes in steps small enough that each stage starts near its minimum.
GRADUALLY: Stages = ((1.0, 20), (0.2, 10), (0.02, 10), (1e-3, 10), (1e-5, 10), (0.0, 40))
HIDDEN_STATE: Stages = ((0.0, 200),)  # Measurements cannot help, so one long stage does it all.
FINAL: Stages = ((0.0, 60),)  # From the sample to all the pieces is a short way.
PATIENCE = 25  # Epochs; a held-out free run improves in fits and starts.
TOLERANCE = 1e-4  # Smaller gains do not show in free run.
SETTLED_RATIO = 1.2  # A free run within this factor of the steered one gains nothing from κ,
SETTLED_SHARE = 0.7  # and once this share of the members is there, κ goes straight to 0.

# The members
FOLDS = 8  # Shorter stretches would be pinned by their neighbours, and flatter the model.
MOST_MEMBERS = 24  # Three for each fold; more hardly move the median.
LONG_MEMBERS = 4  # The fewest of which one may blow up, with a median of three left.
STUCK = 3  # A training error this many times the median marks a poor minimum.
WORST_ERROR = 10  # A member with a larger held-out MSE has blown up,
WORST_OVER_MEDIAN = 100  # and so has one this many times worse than the median.
WORST_DEVIATION = 10  # So has one that is ever this far off.
REACH = 4.0  # Standardized signals seldom pass it. It is fixed, so that models share a program.

# The bands
SHORT_RUN = 32  # Many runs of this length measure the first ticks, and fewer long ones the rest.
HORIZONS_MEASURED = 4  # Without an input, errors have levelled off by then.
TICKS_TO_RUN = 100_000  # Bounds the time that the measuring takes.
FEWEST_ERRORS = 100  # Fewer cannot place a 95% band, and join those of the shorter runs.
