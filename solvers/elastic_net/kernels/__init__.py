"""The compiled part of the elastic net: one path on one set of training rows.

`path` steps through the lambdas and chooses a working set for each. `descent` minimises over that
set by projected quasi-Newton steps: gradients are always exact, and only the metric is approximate.
That metric is a `factor` of the active Hessian, kept for as long as it pays, or else its diagonal;
sparse columns without a factor first take `sweeps` of coordinate descent, which `lanes` runs for
several folds at once.
`families` supplies each loss and its derivatives, and `products` and `blocks` the arithmetic on
columns, in `tiles` that suit the processor.

No kernel allocates: `structures` describes the arrays that the caller provides.
"""
