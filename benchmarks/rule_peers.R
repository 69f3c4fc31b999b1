# partykit's conditional inference tree on CSV files with the response y: rule_peers.R RULES FILE...
# Its rules are the paths to the nodes that stand out most from the mean, of which none holds another.
suppressMessages({library(partykit); library(jsonlite)})
arguments <- commandArgs(TRUE)

conditions <- function(node, data, path = character()) {
  found <- if (length(path)) list(list(id = node$id, rule = path)) else list()
  if (is.terminal(node)) return(found)
  split <- node$split
  name <- names(data)[split$varid]
  for (side in 1:2) {
    own <- if (is.null(split$breaks)) {
      paste0(name, "!=", levels(data[[name]])[!split$index %in% side])
    } else paste0(name, c("<=", ">")[side], split$breaks)
    found <- c(found, conditions(node$kids[[side]], data, c(path, own)))
  }
  found
}

for (path in arguments[-1]) {
  table <- read.csv(path, stringsAsFactors = TRUE)
  seconds <- system.time(tree <- ctree(y ~ ., table))[["elapsed"]]
  nodes <- conditions(node_party(tree), tree$data)
  leaf <- predict(tree, type = "node")
  rows <- lapply(nodes, function(each) leaf %in% nodeids(tree, each$id, terminal = TRUE))
  quality <- vapply(rows, function(on) sqrt(sum(on)) * (mean(table$y[on]) - mean(table$y)), 0)
  rules <- list()
  taken <- rep(FALSE, nrow(table))
  for (i in order(-quality)) {
    if (length(rules) < as.integer(arguments[1]) && !any(taken & rows[[i]])) {
      rules <- c(rules, list(I(nodes[[i]]$rule)))
      taken <- taken | rows[[i]]
    }
  }
  write(toJSON(list(rules, seconds), auto_unbox = TRUE), sub("csv$", "json", path))
}
