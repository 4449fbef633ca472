# dbarts' half of bart_mixing.py, which calls it:
#   Rscript bart_mixing.R FOLDER CHAINS BURN DRAWS SEED
# Reads train.csv and test.csv, whose last column is the target. Writes doubles to draws.bin: for each chain and
# draw, sigma and then the fit at each test row. Prints the CPU seconds that sampling took.
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
settings <- as.integer(arguments[-1])
train <- as.matrix(read.csv(file.path(folder, "train.csv")))
test <- as.matrix(read.csv(file.path(folder, "test.csv")))
target <- ncol(train)
invisible(loadNamespace("dbarts"))

seconds <- system.time(
  model <- dbarts::bart(
    train[, -target], train[, target], test[, -target],
    ntree = 200, nchain = settings[1], nskip = settings[2], ndpost = settings[3], seed = settings[4],
    nthread = 1, keeptrainfits = FALSE, combinechains = FALSE, verbose = FALSE
  )
)
draws <- array(c(model$sigma, model$yhat.test), c(settings[1], settings[3], 1 + nrow(test)))
writeBin(as.vector(aperm(draws)), file.path(folder, "draws.bin"))
cat(seconds[["user.self"]] + seconds[["sys.self"]])
