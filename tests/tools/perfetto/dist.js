// SPDX-License-Identifier: BSD-2-Clause
// Locates the Perfetto web build that ./install unpacked.
'use strict';
const {execFileSync} = require('child_process');
const fs = require('fs');
const path = require('path');

function die(message, status = 1) {
  console.error(`${path.basename(process.argv[1])}: ${message}`);
  process.exit(status);
}

function findDist() {
  const cacheDir = path.join(__dirname, '../../../scripts/cache-dir');
  const root = path.resolve(execFileSync(cacheDir, {encoding: 'utf8'}).trimEnd(), 'perfetto');
  if (!fs.existsSync(path.join(root, 'index.html')))
    die(`no Perfetto build in ${root}; run ${path.join(__dirname, 'install')}`, 2);
  const version = fs.readdirSync(root).find((name) => /^v\d/.test(name));
  return {root, bundle: path.join(root, version)};
}

module.exports = {die, findDist};
