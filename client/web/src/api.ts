// What the package exports on every platform.
export type * from './commands/bodies.js';
export type { Commands } from './commands/commands.js';
export type * from './commands/events.js';
export type * from './commands/replies.js';
export type * from './commands/requests.js';
export type { BlobLike, UploadOptions } from './commands/upload.js';
export type * from './commands/values.js';
export { Client } from './connection/client.js';
export type { Roster, RosterEvents } from './connection/roster.js';
export type * from './connection/types.js';
export { lensOf, projectionMatrix, viewMatrix } from './replica/camera.js';
export { Replica } from './replica/replica.js';
export type * from './replica/types.js';
export { type ErrorCode, ScenedError, type ServerErrorCode } from './support/error.js';
