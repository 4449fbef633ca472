# The script that a user would write with each R peer; called and read as peers.py is.
arguments <- commandArgs(trailingOnly = TRUE)
peer <- arguments[1]
settings <- jsonlite::fromJSON(arguments[4])
read <- function(path) data.table::fread(path, stringsAsFactors = TRUE, data.table = FALSE, nThread = settings$threads)
now <- function() as.numeric(Sys.time())
invisible(loadNamespace(peer))
set.seed(1)

train <- read(arguments[2])
classes <- is.factor(train$y)
features <- function(frame) frame[names(frame) != "y"]
started <- now()
model <- switch(peer,
  rpart = rpart::rpart(y ~ ., train, cp = settings$cp, xval = settings$xval),
  ranger = ranger::ranger(
    x = features(train), y = train$y, num.trees = settings$trees, mtry = settings$mtry, probability = classes,
    min.node.size = if (classes) 1 else 5, respect.unordered.factors = "order", num.threads = settings$threads,
    verbose = FALSE
  ),
  dbarts = dbarts::bart(
    features(train), if (classes) as.integer(train$y) - 1 else train$y, ntree = settings$trees,
    nchain = settings$chains, nskip = settings$burn, ndpost = settings$draws, nthread = settings$threads,
    keeptrees = TRUE, verbose = FALSE
  )
)
fitted <- now()
if (peer == "dbarts") invisible(model$fit$state)  # or the saved model holds no trees
stored <- paste0(arguments[5], ".model")
saveRDS(model, stored, compress = FALSE)
saved <- now()
peak <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE)))

test <- features(read(arguments[3]))
test <- test[seq_len(min(nrow(test), settings$test_rows)), ]
predicted <- switch(peer,
  rpart = predict(model, test),
  ranger = predict(model, test, num.threads = settings$threads, verbose = FALSE)$predictions,
  dbarts = colMeans(predict(model, test))
)
if (peer == "dbarts" && classes) predicted <- cbind(1 - predicted, predicted)
writeBin(as.vector(t(predicted)), arguments[5])
cat(sprintf('{"fit": %f, "saved_at": %f, "peak_kb": %.0f, "bytes": %.0f}', fitted - started, saved, peak, file.size(stored)))
