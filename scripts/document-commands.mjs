// Prints docs/commands.md from the `help` of the daemon in build/bin, or in SCENED_BIN:
//
//     node scripts/document-commands.mjs > docs/commands.md
import { startScene } from '../tests/e2e/support/daemon.mjs';

const INTRODUCTION = `# Commands

Every request has \`cmd\`, and may have \`id\` and \`quiet\`. Fields in **bold** are required.
[protocol.md](protocol.md) explains nodes, time and errors, and [streams.md](streams.md) the frames.
A player may send \`input\` only to its own nodes, and may [move those](access.md#roles) that have \`ownerMoves\`.

This page is what \`help\` says. To change it, edit \`server/commands/table.c\`, build, and run
\`node scripts/document-commands.mjs > docs/commands.md\`.`;

const row = (cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;

function table(headings, rows) {
  return [row(headings), `|${'---|'.repeat(headings.length)}`, ...rows.map(row)].join('\n');
}

function indexRow({ name, summary, role, inBatch }) {
  return [`[\`${name}\`](#${name.toLowerCase()})`, summary, role, inBatch ? 'yes' : ''];
}

function fieldRow({ name, type, required, summary }) {
  const form = type.replace(/\[.*?\]|".*?"/g, '`$&`');
  return [required ? `**\`${name}\`**` : `\`${name}\``, form, summary];
}

function section({ name, summary, fields, reply }) {
  return [
    `## ${name}`,
    summary,
    fields.length > 0 && table(['Field', 'Form', 'Meaning'], fields.map(fieldRow)),
    reply && `Replies with ${reply}`,
  ].filter(Boolean);
}

const { daemon, client } = await startScene({ after() {} });
const { commands } = await client.call('help').finally(() => daemon.stop());
const index = table(['Command', 'Purpose', 'Least role', 'In a batch'], commands.map(indexRow));
console.log([INTRODUCTION, index, ...commands.flatMap(section)].join('\n\n'));
