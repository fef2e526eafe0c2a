/** client/prediction/predictor.c and the mover as WebAssembly, in base64. build_mover.mjs makes it. */
declare const mover: string;
export default mover;
