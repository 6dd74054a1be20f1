# Times cv.glmnet at its defaults. protocol.py describes the requests and replies.
suppressMessages({
  library(glmnet)
  library(doParallel)
})
registerDoParallel(cores = 2)

say <- function(line) {
  cat(line, "\n", sep = "")
  flush(stdout())
}

answer <- function(request) {
  read <- function(name) {
    file <- file.path(request$folder, name)
    readBin(file, "double", file.size(file) / 8)
  }
  size <- c(request$n, request$p)
  x <- if (request$sparse) {
    sparseMatrix(read("indices"), p = read("indptr"), x = read("x"), dims = size, index1 = FALSE)
  } else {
    array(read("x"), size)
  }
  y <- drop(matrix(read("y"), request$n))
  if (request$family == "cox") y <- survival::Surv(y[, 1], y[, 2])
  weights <- if (request$weighted) read("weights")
  folds <- read("folds") + 1
  arguments <- list(
    quote(x), quote(y), weights = weights, foldid = folds, family = request$family,
    alpha = request$en_alpha, relax = request$relax, parallel = request$cores > 1
  )
  arguments$lambda.min.ratio <- request$lambda_min_ratio
  gc()
  say("{}")
  started <- Sys.time()
  fit <- do.call(cv.glmnet, arguments)$glmnet.fit
  seconds <- as.numeric(Sys.time() - started, units = "secs")

  models <- coef(fit)
  if (request$family == "cox") models <- rbind(0, models)
  if (is.list(models)) models <- do.call(rbind, models)
  writeBin(as.vector(rbind(fit$lambda, as.matrix(models))), request$answer)
  path <- list(nlambda = length(fit$lambda), min_ratio = min(fit$lambda) / max(fit$lambda))
  jsonlite::toJSON(list(seconds = seconds, path = path), auto_unbox = TRUE, digits = NA)
}

# R compiles functions and loads packages on first use.
for (parallel in c(FALSE, TRUE)) {
  x <- matrix(rnorm(500), 100)
  cv.glmnet(x, rnorm(100), parallel = parallel)
  cv.glmnet(x, rep(0:1, 50), family = "binomial", parallel = parallel)
}
requests <- file("stdin", "r")
say("{}")
while (length(line <- readLines(requests, 1))) say(answer(jsonlite::fromJSON(line)))
