"""Saves a linear model, given as JSON coefficients on standard input, for MLflow's server."""

import json
import sys

import mlflow.sklearn
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

if __name__ == "__main__":
    coefficients = json.load(sys.stdin)
    model = LinearRegression()
    model.intercept_ = coefficients.pop("(Intercept)")
    model.coef_ = np.array(list(coefficients.values()))
    model.feature_names_in_ = np.array(list(coefficients), object)
    model.n_features_in_ = len(coefficients)
    row = pd.DataFrame([dict.fromkeys(coefficients, 0.0)])
    # The signature is what makes MLflow match and check the columns, as Riata does.
    signature = mlflow.models.infer_signature(row, model.predict(row))
    mlflow.sklearn.save_model(model, sys.argv[1], signature=signature, pip_requirements=[])
