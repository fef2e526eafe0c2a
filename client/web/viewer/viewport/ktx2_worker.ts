// Runs three.js's KTX2 transcoder, whose script is named after the # of this worker's address.
// The transcoder needs eval. A worker that starts from a file has a content security policy of its
// own, so the page's can go on forbidding it.
declare function importScripts(url: string): void;

importScripts(location.hash.slice(1));
