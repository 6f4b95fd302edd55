"""The two ways to fit a head: by gradient descent, and with scikit-learn or XGBoost."""
