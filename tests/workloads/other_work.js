// For Duktape: a sieve and the queens puzzle, neither of which mixed_work.js has.
function sieve(limit) {
  var marks = [], count = 0;
  for (var i = 2; i < limit; i++) {
    if (marks[i]) continue;
    count++;
    for (var j = i * 2; j < limit; j += i) marks[j] = true;
  }
  return count;
}

function queens(size, placed) {
  if (placed.length === size) return 1;
  for (var found = 0, column = 0; column < size; column++) {
    var isSafe = placed.every(function (other, row) {
      return other !== column && Math.abs(other - column) !== placed.length - row;
    });
    if (isSafe) found += queens(size, placed.concat(column));
  }
  return found;
}

function main(seed, rounds) {
  for (var sum = 0; rounds > 0; rounds--) sum += sieve(20000 + seed) + queens(7, []);
  return sum;
}
