"""From a data set to findings, in memory. The stages store these steps' results, and the estimator keeps them."""
