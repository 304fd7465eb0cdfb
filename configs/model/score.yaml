# Someone's finished score (model.column) or published weights (model.weights), judged as they are.
name: score
