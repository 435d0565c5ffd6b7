"use strict";
// What html.rs puts into the page. The scripts are joined into one, of which this is the start.

/** @typedef {[string, string]} Pair */
/** @typedef {{from: number, to: number, label: string, exits?: number[], entries?: number[]}} Link */
/** @typedef {{children: number[], entries: number, links: Link[], layout: number}} Group */
/** @typedef {{xs: number[], rows: number[], routes: ({xs: number[], label: number} | null)[]}} Layout */
/** @typedef {{name: string, type: string, weight?: boolean, facts?: Pair[]}} Tensor */
/** @typedef {{tone?: string, badges?: Pair[], note?: string}} Paint */
/** @typedef {{name: string, legend: Pair[], paints: Paint[]}} Colouring */
/** @typedef {{name: string, cells: number[][]}} Place */

/**
 * @typedef {object} Item
 * @property {string} kind
 * @property {string} title
 * @property {string} subtitle
 * @property {number} width
 * @property {number} height
 * @property {string} name
 * @property {Pair[]} [facts]
 * @property {Pair[]} [attributes]
 * @property {[string, number][]} reads
 * @property {[string, number][]} gives
 * @property {string} [alert]
 * @property {Group} [group]
 */

/**
 * @typedef {object} Side
 * @property {string} heading
 * @property {Item[]} items The root is last.
 * @property {Tensor[]} tensors
 * @property {Layout[]} layouts
 * @property {Colouring[]} colourings
 * @property {number[]} unfolded
 */

/**
 * @typedef {object} Finding
 * @property {string} code
 * @property {string} severity
 * @property {string} message
 * @property {string[]} notes
 * @property {string | null} fix
 * @property {Place[]} places
 */

/** @type {{title: string, verification: [boolean, string[]] | null, findings: Finding[], sides: Side[]}} */
const page = JSON.parse(byId("data").textContent ?? "");

