// For Duktape, which knows only ES5: trees, sorting, text, JSON and arithmetic, on data from a seed.
var state;
function random(limit) {
  state = (state * 16807) % 2147483647;
  return state % limit;
}

function Node(key) {
  this.key = key;
  this.left = this.right = null;
}
Node.prototype.insert = function (key) {
  var side = key < this.key ? "left" : "right";
  if (this[side]) this[side].insert(key);
  else this[side] = new Node(key);
};
Node.prototype.height = function () {
  return 1 + Math.max(this.left ? this.left.height() : 0, this.right ? this.right.height() : 0);
};

function tree() {
  var root = new Node(50000);
  for (var i = 0; i < 3000; i++) root.insert(random(100000));
  return root.height();
}

function sorting() {
  var numbers = [];
  for (var i = 0; i < 3000; i++) numbers.push(random(100000));
  return numbers.sort(function (a, b) { return a - b; })[1500];
}

function words() {
  var counts = {};
  for (var i = 0; i < 8000; i++) {
    var word = String.fromCharCode(97 + random(26), 97 + random(26)) + random(4);
    counts[word] = (counts[word] || 0) + 1;
  }
  return Object.keys(JSON.parse(JSON.stringify(counts))).join(" ").replace(/[aeiou]\d/g, "").length;
}

function matrices() {
  var size = 32, a = [], sum = 0, i, j, k;
  for (i = 0; i < size; i++) for (a[i] = [], j = 0; j < size; j++) a[i][j] = random(100) / 10;
  for (i = 0; i < size; i++) for (j = 0; j < size; j++) for (k = 0; k < size; k++) sum += a[i][k] * a[k][j];
  return Math.round(sum);
}

function main(seed, rounds) {
  state = seed;
  for (var sum = 0; rounds > 0; rounds--) sum += tree() + sorting() + words() + matrices();
  return sum;
}
