// What the package exports on every platform.
export type { BlobLike, Commands, UploadOptions } from './commands/commands.js';
export type * from './commands/types.js';
export { Client } from './connection/client.js';
export type { Roster, RosterEvents } from './connection/roster.js';
export type * from './connection/types.js';
export type { Prediction, PredictionEvents } from './prediction/prediction.js';
export { lensOf, projectionMatrix, viewMatrix } from './replica/camera.js';
export { Replica } from './replica/replica.js';
export type * from './replica/types.js';
export { type ErrorCode, ScenedError, type ServerErrorCode } from './support/error.js';
